// What a project's own tests import. It runs in plain Node.

export { type HandlerTest, type TestOptions, testHandlers } from "./chains/evm/events/handlers/test-handlers.ts";
