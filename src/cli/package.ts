import { readFileSync } from "node:fs";
import { extname, resolve } from "node:path";

/** A path inside the checkout, or inside the installed package. */
export const ownPath = (...path: string[]): string => resolve(import.meta.dirname, "../..", ...path);

export const readOwn = (path: string): string => readFileSync(ownPath(path), "utf8");

/** A checkout runs its TypeScript; the package holds JavaScript and a built dashboard. */
export const IS_CHECKOUT = extname(import.meta.filename) === ".ts";

interface Manifest {
  version: string;
  description: string;
  exports: Record<string, string>;
  /** Each is optional. */
  peerDependencies: Record<string, string>;
}

export const MANIFEST: Manifest = JSON.parse(readOwn("package.json"));

/** The folder of the built dashboard. */
export async function dashboardFolder(): Promise<string> {
  if (IS_CHECKOUT) await (await import("../dashboard/build.ts")).buildDashboard();
  return ownPath("static");
}
