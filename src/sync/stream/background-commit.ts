import { delay } from "es-toolkit";

/**
 * Lets a step project its next events while the store works on the last ones. The step's reads wait for that commit by
 * themselves. Its state is the old one until `done`, which must be awaited before the next commit, and in the end.
 */
export class BackgroundCommit {
  done: Promise<void> = Promise.resolve();

  /** Resolves once the commit has had the chance to leave, since a projection may not give it another. */
  start(commit: Promise<void>): Promise<void> {
    this.done = commit;
    return Promise.race([commit, delay(1)]);
  }
}
