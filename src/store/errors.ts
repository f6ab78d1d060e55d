/** The database is no longer the one that this writer read: it was restored, or another instance has committed. */
export class FencedError extends Error {
  override name = "FencedError";
}

export const fenceLost = ({ source }: { source: string }): FencedError =>
  new FencedError(`The stored progress of ${source} changed during a step.`);

export type StoreFailure =
  /** A lost connection or a restart. A write may have taken effect all the same. */
  | "transient"
  /** A row breaks a constraint of its table, or holds a value that its column cannot. */
  | "constraint"
  /** A table or a column does not exist. */
  | "schema"
  | "other";

/** A failure of a store that is neither a lost fence nor a `PlatformLimitError`. Callers go by `kind`, not by words. */
export class StoreError extends Error {
  override name = "StoreError";
  readonly kind: StoreFailure;

  constructor(kind: StoreFailure, message: string, options?: ErrorOptions) {
    super(message, options);
    this.kind = kind;
  }
}

export const isFenced = (error: unknown): boolean => error instanceof FencedError;

/** How the store failed, or undefined for any other error. */
export const storeFailure = (error: unknown): StoreFailure | undefined =>
  error instanceof StoreError ? error.kind : undefined;
