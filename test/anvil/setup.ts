import { launch, startAnvil } from "./start.ts";

export default async function setup(project) {
  const anvil = await startAnvil();
  project.provide("anvil", anvil.chain);
  // Tests write this chain themselves. Its rules are from before Cancun, so that a contract can still be destroyed.
  const blank = await launch("shanghai");
  project.provide("blankAnvil", blank.url);
  const defi = await launch();
  project.provide("defiAnvil", defi.url);
  return () => Promise.all([anvil.stop(), blank.stop(), defi.stop()]);
}
