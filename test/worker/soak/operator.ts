// Runs `tidemark backup` and `tidemark restore` beside the faults, and does what their errors ask: runs them again.
import { rmSync } from "node:fs";
import { backup, newFolder, restore } from "../backup/rig.ts";
import { runCycle } from "./cycles.ts";

const MAX_ATTEMPTS = 12;

export class Operator {
  #worker;
  #count;
  #folder = newFolder();
  #commands = Promise.resolve();
  #underWay = 0;
  #hasRestored = false;

  constructor(worker, count) {
    this.#worker = worker;
    this.#count = count;
  }

  get isBusy() {
    return this.#underWay > 0;
  }

  backUp() {
    this.#run("backup", () => backup(this.#worker, { folder: this.#folder }));
  }

  restore() {
    this.#hasRestored = true;
    this.#run("restore", () => restore(this.#worker, this.#folder, { replace: true }));
  }

  /** A database that is rewound into the middle of a restore waits for that to be run again. */
  async finishInterruptedRestore() {
    if (!this.#hasRestored) return;
    if ((await (await this.#worker.fetch("/health")).text()).includes("being restored")) this.restore();
  }

  /** A backup from before the first export knows nothing of Dune's tables, and the export then asks before it replaces them. */
  async answer(errors, pass) {
    if (!this.#hasRestored || !errors.some((error) => error.includes("export dune --full"))) return;
    await runCycle(this.#worker, { steps: ["export-dune"], full: true }, pass);
    this.#count("full export after a restore");
  }

  /** Throws if a command never succeeded. */
  async leave() {
    await this.#commands;
    rmSync(this.#folder, { recursive: true, force: true });
  }

  #run(name, command) {
    this.#underWay += 1;
    this.#commands = this.#commands
      .then(() => this.#repeat(name, command))
      .finally(() => {
        this.#underWay -= 1;
      });
    this.#commands.catch(() => {});
  }

  async #repeat(name, command) {
    for (let attempt = 1; ; attempt++) {
      try {
        await command();
        return this.#count(name);
      } catch (error) {
        if (attempt === MAX_ATTEMPTS) throw error;
        this.#count(`${name} that failed and was run again`);
        await scheduler.wait(5_000);
      }
    }
  }
}
