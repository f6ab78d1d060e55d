// Node only. `node src/dashboard/build.ts [DIR]` builds the dashboard, by default into `static/`.
import { cp, mkdir, readdir, rm, writeFile } from "node:fs/promises";
import { basename, join, resolve } from "node:path";
import { build } from "esbuild";

/** The page and its headers are written by hand, and only `assets/` is built. */
const STATIC = resolve(import.meta.dirname, "../../static");

/** Makes `outDir` a whole site. It names nothing by an absolute path, so it works from any host and sub-path. */
export async function buildDashboard(outDir = STATIC): Promise<void> {
  const assets = resolve(outDir, "assets");
  const { outputFiles } = await build({
    entryPoints: [join(import.meta.dirname, "main.tsx")],
    outdir: assets,
    bundle: true,
    splitting: true,
    format: "esm",
    target: "es2022",
    minify: true,
    jsx: "automatic",
    jsxImportSource: "preact",
    write: false,
  });

  await mkdir(assets, { recursive: true });
  await Promise.all(outputFiles.map(({ path, contents }) => writeFile(path, contents)));
  // Last, so that a server reading this folder never lacks a chunk.
  const built = new Set(outputFiles.map(({ path }) => basename(path)));
  const isOldChunk = (name: string) => /-[A-Z0-9]{8}\.(js|css)$/.test(name) && !built.has(name);
  await Promise.all((await readdir(assets)).filter(isOldChunk).map((name) => rm(join(assets, name), { force: true })));

  if (resolve(outDir) === STATIC) return;
  await cp(STATIC, outDir, { recursive: true, filter: (path) => path !== join(STATIC, "assets") });
}

if (import.meta.main) await buildDashboard(process.argv[2]);
