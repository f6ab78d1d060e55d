// "tidemark/lending"
export { type LendingConfig, lending } from "./source.ts";
