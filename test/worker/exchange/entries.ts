// Sound records, for a test to change one field of.

export const order = (fields) => ({
  type: "order_accepted",
  payload: {
    order_id: "a",
    account: "alice",
    market: "BTC-USD",
    side: "buy",
    kind: "limit",
    tif: "gtc",
    price: "100",
    size: "2",
    reduce_only: false,
    post_only: false,
    ...fields,
  },
});

export const fill = (fields) => ({
  type: "fill",
  payload: {
    fill_id: "f",
    market: "BTC-USD",
    price: "100",
    size: "1",
    taker_side: "buy",
    kind: "trade",
    taker_account: "alice",
    taker_order_id: "a",
    taker_fee: "0.1",
    maker_account: "bob",
    maker_order_id: "b",
    maker_fee: "-0.02",
    ...fields,
  },
});

export const BOTH_ORDERS = [order(), order({ order_id: "b", account: "bob", side: "sell" })];
