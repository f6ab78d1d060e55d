/** Block times cost Envio a header for each block, so it is timed with and without them. */
export const fields = { block: process.env.ENVIO_BLOCK_TIMES === "true" ? ["timestamp"] : [] };
