import { defineConfig } from "vitest/config";

// Apart from `npm test`, as it installs from the registry and takes minutes.
export default defineConfig({
  test: { include: ["test/package/*.slow.ts"], testTimeout: 600_000, hookTimeout: 600_000 },
});
