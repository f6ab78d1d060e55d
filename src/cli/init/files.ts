// The entry and the wrangler config are derived from the package's own, so a new binding cannot be forgotten here.
import { readOwn } from "../package.ts";

export const ENTRY = "tidemark.worker.ts";

export const IGNORED = ["node_modules", ".tidemark", ".wrangler", ".env", ".env.*", "!.env.example"];

export const entry = (): string =>
  readOwn("src/main.ts")
    .replace("../tidemark.config.ts", "./tidemark.config.ts")
    .replace("./worker.ts", "tidemark/worker");

export const wranglerConfig = (name: string, packageFolder: string): string =>
  readOwn("wrangler.toml")
    // The package's dashboard is built already.
    .replace(/^\[build\]\r?\n(.+\r?\n)*\s*/m, "")
    .replace(/^(name|database_name|bucket_name) = "tidemark"/gm, `$1 = "${name}"`)
    .replace('"src/main.ts"', `"${ENTRY}"`)
    .replace(/^(directory|migrations_dir) = "/gm, (start) => `${start}${packageFolder}/`);

export function envExample(endpointVariable: string): string {
  const own = readOwn(".env.example");
  const head = [
    "# Copy this to .env. A setting that is commented out shows its default.",
    "",
    "# Archive nodes, separated by commas. While no endpoint is set, `npm start` simulates the chain.",
    `${endpointVariable}=`,
  ];
  return `${head.join("\n")}\n\n${own.slice(own.indexOf("## Access"))}`;
}

/** Tests run in Node, and need its types. */
export const tsconfig = (tests: readonly string[]): string => `{
  "compilerOptions": {
    "target": "es2024",
    "lib": ["es2024"],
    "module": "preserve",
    "types": ["@cloudflare/workers-types"${tests.length > 0 ? ', "node"' : ""}],
    "strict": true,
    "allowImportingTsExtensions": true,
    "skipLibCheck": true,
    "noEmit": true
  },
  "include": ["tidemark.*.ts"${tests.map((file) => `, "${file}"`).join("")}]
}
`;
