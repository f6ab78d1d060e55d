import { existsSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { basename, join, relative, resolve } from "node:path";
import { deburr } from "es-toolkit/string";
import { UsageError } from "../errors.ts";
import { ENTRY, entry, envExample, IGNORED, tsconfig, wranglerConfig } from "../init/files.ts";
import { planManifest } from "../init/manifest.ts";
import { DEFAULT_CONFIG, OWN_WRANGLER_FILE, WRANGLER_FILES } from "../local/project.ts";
import { columns, print } from "../output.ts";
import { readOwn } from "../package.ts";
import { readTextFile } from "../text-file.ts";

const TEST = "handlers.test.ts";

/** The folder's name, made valid as the name of a Worker, a database and a bucket. */
function projectName(): string {
  const folder = deburr(basename(process.cwd())).toLowerCase().slice(0, 32);
  const name = folder.match(/[a-z0-9]+/g)?.join("-") ?? "";
  return name.length >= 3 ? name : "tidemark";
}

/** Where the package is installed, which in an npm workspace is in a parent folder. */
function installedAt(): string | undefined {
  const folders = createRequire(resolve("package.json")).resolve.paths("tidemark") ?? [];
  const found = folders.map((folder) => join(folder, "tidemark")).find((folder) => existsSync(folder));
  return found && relative(".", found).replaceAll("\\", "/");
}

/** Writes the file unless there is one, or a link to one, already. */
function writeIfAbsent(file: string, content: string): "created" | "kept" {
  try {
    writeFileSync(file, content, { flag: "wx" });
    return "created";
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "EEXIST") return "kept";
    throw error;
  }
}

/** The config, and with a template its test. */
function templateFiles(template: string | undefined): Record<string, string> {
  if (!template) return { [DEFAULT_CONFIG]: readOwn(`template/${DEFAULT_CONFIG}`) };
  const [config, test] = [readOwn(`template/${template}/${DEFAULT_CONFIG}`), readOwn(`template/${template}/${TEST}`)];
  if (existsSync(DEFAULT_CONFIG) && readTextFile(DEFAULT_CONFIG) !== config) {
    throw new UsageError(
      `There is a ${DEFAULT_CONFIG} already, so nothing was written. Move it away to use a template.`,
    );
  }
  return { [DEFAULT_CONFIG]: config, [TEST]: test };
}

export function init({ template }: { template?: string }): void {
  const existing = WRANGLER_FILES.find((file) => existsSync(file));
  const isTaken = existing && !readTextFile(existing).includes("SourceObject");
  // Under the folder's own name, a deploy might replace the Worker that is already there.
  const name = isTaken ? `${projectName()}-tidemark` : projectName();
  const manifest = planManifest(name, template !== undefined);
  const installed = installedAt();
  const files = {
    ...templateFiles(template),
    [ENTRY]: entry(),
    [isTaken ? OWN_WRANGLER_FILE : (existing ?? "wrangler.toml")]: wranglerConfig(
      name,
      installed ?? "node_modules/tidemark",
    ),
    "tsconfig.json": tsconfig(template ? [TEST] : []),
    ".env.example": envExample(template ? "ETH_RPC_URLS" : "BASE_RPC_URLS"),
    ".gitignore": `${IGNORED.join("\n")}\n`,
  };
  const outcomes = Object.entries(files).map(([file, content]) => [writeIfAbsent(file, content), file]);
  print(columns([...outcomes, [manifest.write(), "package.json"]]));

  if (!/^\/?\*?\.env\*?\s*$/m.test(readTextFile(".gitignore")))
    print("\nAdd .env to your .gitignore: it will hold keys.");
  const steps = [
    ...(installed && !manifest.addsPackages ? [] : [["npm install", ""]]),
    [manifest.commands.start, "run it, on a simulated chain until .env names a node"],
    ...(manifest.commands.test ? [[manifest.commands.test, "test the handlers, with no node"]] : []),
    [manifest.commands.check, "check the types"],
    template
      ? ["npx tidemark add ADDRESS --events --abi FILE", `add another source to ${DEFAULT_CONFIG}`]
      : ["npx tidemark add ADDRESS --abi FILE", `add series to ${DEFAULT_CONFIG}`],
    [manifest.commands.deploy, "deploy to Cloudflare, with the settings from .env"],
  ];
  print(`\nNext:\n${columns(steps.map((step) => ["", ...step]))}`);
}
