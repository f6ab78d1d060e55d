import { unwatchFile, watchFile } from "node:fs";
import { debounce } from "es-toolkit";

/** Polls, which also sees a file that is yet to be made, or that an editor replaces. */
export class Watcher {
  readonly #onChange: () => void;
  #files = new Set<string>();

  constructor(onChange: () => void) {
    this.#onChange = debounce(onChange, 100);
  }

  /** Watches these from now on, and no others. */
  watch(files: readonly string[]): void {
    const wanted = new Set(files);
    for (const file of this.#files.difference(wanted)) unwatchFile(file);
    for (const file of wanted.difference(this.#files)) {
      watchFile(file, { interval: 500 }, (now, before) => now.mtimeMs !== before.mtimeMs && this.#onChange());
    }
    this.#files = wanted;
  }
}
