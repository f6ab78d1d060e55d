import { defineConfig, loop } from "./src/index.ts";

export default defineConfig(loop());
