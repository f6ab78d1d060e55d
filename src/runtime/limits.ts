export const UNSHRUNK = null;

export const shrunkBy = (problem: string, _: null): true | null => /too many subrequests/i.test(problem) || null;
