/** Runs the simulator as its own process: `node src/sim/main.ts [--port N]`. Prints its URL. */
import { parseArgs } from "node:util";
import { startSimulator } from "./server.ts";

const { values } = parseArgs({ options: { port: { type: "string", default: "0" } } });
const { url } = await startSimulator({ port: Number(values.port) });
process.stdout.write(`${url}\n`);

// However the parent ends, its end of the pipe closes.
process.stdin.on("end", () => process.exit()).resume();
