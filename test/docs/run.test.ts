import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { isHealthy } from "../cli/support/instance.ts";
import { launch, project, ROOT, start, URL_PRINTED, until } from "../cli/support/process.ts";
import { examplesOf, read } from "./pages.ts";

const DOCUMENTED_URL = "http://127.0.0.1:8787";

test.each(["README.md", "docs/tutorial.md"])(
  "the code of %s runs, and its requests are answered with data",
  { tags: "slow", timeout: 300_000 },
  async (page) => {
    const cwd = await project();
    const files = examplesOf(page, "ts");
    for (const { name = "tidemark.config.ts", code } of files) writeFileSync(join(cwd, name), code);

    const dev = start(["dev", "--port", "0"], { cwd });
    const [url] = await dev.printed(URL_PRINTED);
    await until(() => isHealthy(url));
    const requests = [...read(page).matchAll(/^curl '(.*)'/gm)].map(([, one]) => one.replace(DOCUMENTED_URL, url));
    expect(requests.length).toBeGreaterThan(1);
    for (const request of requests) {
      const { items, rows, values } = await (await fetch(request)).json();
      const cells = Object.values(items?.[0] ?? rows?.[0].values ?? values);
      expect(cells, request).not.toContain(null);
    }

    for (const { name, code } of files.filter(({ code }) => code.includes("createClient"))) {
      const local = code.replace(DOCUMENTED_URL, url).replace("tidemark/client", join(ROOT, "src/client/index.ts"));
      writeFileSync(join(cwd, name), local);
      const { stdout, stderr } = await launch(process.execPath, [name], { cwd }).ended;
      expect(stdout, stderr).toMatch(/^(0x[0-9a-f]{40} \d+n\n){3}TVL \d/);
    }
    await dev.killGroup("SIGINT");
  },
);
