import { startAnvil } from "./start.ts";

export default async function setup(project) {
  const anvil = await startAnvil();
  project.provide("anvil", anvil.chain);
  return anvil.stop;
}
