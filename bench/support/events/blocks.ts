const { END_BLOCK } = process.env;

/** The blocks that a config indexes: to the head, unless its Worker is given an end. */
export const blocks = { startBlock: 1_000, endBlock: END_BLOCK ? Number(END_BLOCK) : undefined };
