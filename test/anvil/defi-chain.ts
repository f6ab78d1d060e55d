// Uniswap v2, three ERC-20s and an ERC-721 on an empty anvil, from their published artifacts, and people who use them.
import erc20 from "@openzeppelin/contracts/build/contracts/ERC20PresetMinterPauser.json" with { type: "json" };
import erc721 from "@openzeppelin/contracts/build/contracts/ERC721PresetMinterPauserAutoId.json" with { type: "json" };
import uniswapFactory from "@uniswap/v2-core/build/UniswapV2Factory.json" with { type: "json" };
import uniswapPair from "@uniswap/v2-core/build/UniswapV2Pair.json" with { type: "json" };
import { decodeFunctionResult, encodeDeployData, encodeFunctionData, numberToHex } from "viem";

const WHOLE = 10n ** 18n;

export async function defiChain(url) {
  async function rpc(method, ...params) {
    const body = JSON.stringify({ jsonrpc: "2.0", id: 1, method, params });
    const reply = await fetch(url, { method: "POST", headers: { "content-type": "application/json" }, body });
    const { result, error } = await reply.json();
    if (error) throw new Error(`${method}: ${error.message}`);
    return result;
  }

  const people = (await rpc("eth_accounts")).slice(0, 6);
  const [owner] = people;
  const pending = [];
  let seed = 1;
  const random = (below) => {
    seed = (seed * 48_271) % 2_147_483_647;
    return seed % below;
  };
  const anyOf = (items) => items[random(items.length)];

  async function submit(from, to, data) {
    pending.push(await rpc("eth_sendTransaction", { from, to, data, gas: numberToHex(6_000_000) }));
  }
  const send = (from, to, { abi }, functionName, ...args) =>
    submit(from, to, encodeFunctionData({ abi, functionName, args }));

  async function view(to, { abi }, functionName, ...args) {
    const data = await rpc("eth_call", { to, data: encodeFunctionData({ abi, functionName, args }) }, "latest");
    return decodeFunctionResult({ abi, functionName, data });
  }

  /** Puts what has been sent into one block, a second after the last, and gives the last receipt. */
  async function mine() {
    const { timestamp } = await rpc("eth_getBlockByNumber", "latest", false);
    await rpc("evm_setNextBlockTimestamp", Number(timestamp) + 1);
    await rpc("evm_mine");
    const receipts = await Promise.all(pending.splice(0).map((hash) => rpc("eth_getTransactionReceipt", hash)));
    if (receipts.some((receipt) => receipt?.status !== "0x1")) throw new Error("A transaction failed.");
    return receipts.at(-1);
  }

  async function deploy({ abi, bytecode }, ...args) {
    await submit(owner, undefined, encodeDeployData({ abi, bytecode: bytecode.replace(/^(0x)?/, "0x"), args }));
    return (await mine()).contractAddress;
  }

  const tokens = [];
  for (const symbol of ["AAA", "BBB", "CCC"]) {
    const token = await deploy(erc20, symbol, symbol);
    for (const person of people) await send(owner, token, erc20, "mint", person, 2n ** 100n);
    await mine();
    tokens.push(token);
  }
  const nft = await deploy(erc721, "Items", "ITEM", "");
  const uniswap = await deploy(uniswapFactory, owner);

  async function listOf(to, contract, length, item) {
    const count = Number(await view(to, contract, length));
    return Promise.all(Array.from({ length: count }, (_, index) => view(to, contract, item, index)));
  }
  const pairs = async () => (await listOf(uniswap, uniswapFactory, "allPairsLength", "allPairs")).map(lower);
  const items = () => listOf(nft, erc721, "totalSupply", "tokenByIndex");
  const tokensIn = (pair) => Promise.all(["token0", "token1"].map((name) => view(pair, uniswapPair, name)));

  async function provide(person, pair) {
    for (const token of await tokensIn(pair)) await send(person, token, erc20, "transfer", pair, 1_000_000n * WHOLE);
    await send(person, pair, uniswapPair, "mint", person);
  }

  async function swap(person) {
    const pair = anyOf(await pairs());
    const [side, sold] = [random(2), BigInt(1 + random(1_000)) * WHOLE];
    const reserves = await view(pair, uniswapPair, "getReserves");
    const bought = (sold * 997n * reserves[1 - side]) / (reserves[side] * 1_000n + sold * 997n);
    await send(person, (await tokensIn(pair))[side], erc20, "transfer", pair, sold);
    await send(person, pair, uniswapPair, "swap", side ? bought : 0n, side ? 0n : bought, anyOf(people), "0x");
  }

  async function withdraw() {
    const pair = anyOf(await pairs());
    await send(owner, pair, uniswapPair, "transfer", pair, 1_000n * WHOLE);
    await send(owner, pair, uniswapPair, "burn", anyOf(people));
  }

  async function moveItem() {
    const all = await items();
    if (all.length < 3 || random(3) === 0) return send(owner, nft, erc721, "mint", anyOf(people));
    const id = anyOf(all);
    const holder = await view(nft, erc721, "ownerOf", id);
    if (random(4) === 0) return send(holder, nft, erc721, "burn", id);
    return send(holder, nft, erc721, "transferFrom", holder, anyOf(people), id);
  }

  return {
    addresses: { tokens, nft, uniswap },
    rpc,

    async head() {
      const { number, timestamp } = await rpc("eth_getBlockByNumber", "latest", false);
      return { block: Number(number), time: Number(timestamp) };
    },

    /** Between the tokens at these places in the list. */
    async openPair(a, b) {
      await send(owner, uniswap, uniswapFactory, "createPair", tokens[a], tokens[b]);
      await mine();
      await provide(owner, await view(uniswap, uniswapFactory, "getPair", tokens[a], tokens[b]));
      await mine();
    },

    /** Each block has a transfer, something done with an item, and something done with a pair. */
    async trade(blocks) {
      for (let block = 0; block < blocks; block++) {
        await send(anyOf(people), anyOf(tokens), erc20, "transfer", anyOf(people), BigInt(random(1_000)) * WHOLE);
        await moveItem();
        if (block % 7 === 3) await withdraw();
        else if (block % 7 === 5) await provide(anyOf(people), anyOf(await pairs()));
        else await swap(anyOf(people));
        await mine();
      }
    },

    /** What the contracts' own views say now, with integers as text. It leaves out holdings of nothing. */
    async views() {
      const all = await pairs();
      const holding = [];
      for (const token of [...tokens, ...all]) {
        for (const holder of [...people, ...all]) {
          const balance = String(await view(token, erc20, "balanceOf", holder));
          if (balance !== "0") holding.push({ token, holder, balance });
        }
      }
      const item = (await items()).map(async (id) => ({
        id: String(id),
        owner: lower(await view(nft, erc721, "ownerOf", id)),
      }));
      const pool = all.map(async (address) => {
        const symbols = await Promise.all((await tokensIn(address)).map((token) => view(token, erc20, "symbol")));
        const [reserve0, reserve1] = (await view(address, uniswapPair, "getReserves")).map(String);
        const supply = String(await view(address, uniswapPair, "totalSupply"));
        return { address, symbols: symbols.join("/"), reserve0, reserve1, supply };
      });
      return { holding, item: await Promise.all(item), pool: await Promise.all(pool) };
    },
  };
}

const lower = (address) => address.toLowerCase();
