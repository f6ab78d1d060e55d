name: factory
address_format: lowercase
chains:
  - id: 1
    start_block: 1000
    end_block: ${ENVIO_END_BLOCK}
    rpc:
      url: ${ENVIO_RPC_URL}
      for: sync
    contracts:
      - name: Factory
        address: "0xfac0000000000000000000000000000000000001"
        events:
          - event: PairCreated(address indexed token0, address indexed token1, address pair, uint256 count)
      - name: Pair
        events:
          - event: Swap(address indexed sender, uint256 amount0In, uint256 amount1In, uint256 amount0Out, uint256 amount1Out, address indexed to)
