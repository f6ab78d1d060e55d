import config from "../tidemark.config.ts";
import { createWorker } from "./worker.ts";

const worker = createWorker(config);

export const { SourceObject, Coordinator, StreamHub, ReadMeter } = worker;
export default worker.handler;
