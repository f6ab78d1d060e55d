const IS_DIGIT = /* @__PURE__ */ Uint8Array.from({ length: 128 }, (_, code) =>
  Number("0123456789abcdef".includes(String.fromCharCode(code))),
);

/** As `/^0x[0-9a-f]*$/`, which is much slower on random digits, since it branches on each. */
export function isLowerCaseHex(text: string): text is `0x${string}` {
  let isValid = Number(text.startsWith("0x"));
  for (let index = 2; index < text.length; index++) isValid &= IS_DIGIT[text.charCodeAt(index)] ?? 0;
  return isValid === 1;
}
