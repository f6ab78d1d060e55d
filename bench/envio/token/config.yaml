name: token
address_format: lowercase
chains:
  - id: 1
    start_block: 1000
    end_block: ${ENVIO_END_BLOCK}
    rpc:
      url: ${ENVIO_RPC_URL}
      for: sync
    contracts:
      - name: Token
        address: "0x70c0000000000000000000000000000000000001"
        events:
          - event: Transfer(address indexed from, address indexed to, uint256 value)
