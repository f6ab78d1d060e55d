// Not imported, since a config is also built by bundlers that know nothing of `node:`.
const zlib = () => process.getBuiltinModule("node:zlib");

/** JSON in Zstandard, with a checksum. Its lowest level leaves a fifth of EVM logs, in a fifth of the time of gzip. */
export function packJson(json: string): Uint8Array {
  const { constants, zstdCompressSync } = zlib();
  const params = {
    [constants.ZSTD_c_compressionLevel]: 1,
    [constants.ZSTD_c_checksumFlag]: 1,
    // Hex is full of shorter matches by chance, which take time and save nothing.
    [constants.ZSTD_c_minMatch]: 7,
  };
  const bytes = new TextEncoder().encode(json);
  return zstdCompressSync(bytes, { params, pledgedSrcSize: bytes.length });
}

export function unpackJson<Value>(bytes: ArrayBuffer): Value {
  return JSON.parse(new TextDecoder().decode(zlib().zstdDecompressSync(new Uint8Array(bytes))));
}
