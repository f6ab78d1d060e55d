// SPDX-License-Identifier: MIT
pragma solidity ^0.8.20;

import "@openzeppelin/contracts/token/ERC20/extensions/ERC4626.sol";

/// Anyone may mint it. Its facts lie in its code, so that the code can be copied to another address.
abstract contract Token is ERC20("", "") {
    function mint(address to, uint256 amount) external {
        _mint(to, amount);
    }
}

contract Usdc is Token {
    function symbol() public pure override returns (string memory) {
        return "USDC";
    }

    function decimals() public pure override returns (uint8) {
        return 6;
    }
}

contract Weth is Token {
    function symbol() public pure override returns (string memory) {
        return "WETH";
    }
}

/// Its shares have 18 decimals, and its asset 6.
contract Vault is ERC4626 {
    constructor(IERC20 asset) ERC20("", "") ERC4626(asset) {}

    function _decimalsOffset() internal pure override returns (uint8) {
        return 12;
    }
}

interface Pool {
    function token0() external view returns (Token);
    function token1() external view returns (Token);
    function mint(address, int24, int24, uint128, bytes calldata) external;
    function swap(address, bool, int256, uint160, bytes calldata) external;
}

/// A v3 pool calls back for its payment, so only a contract can use it.
contract Trader {
    function provide(Pool pool, uint128 liquidity) external {
        pool.mint(address(this), -887270, 887270, liquidity, "");
    }

    function sell(Pool pool, bool token0, int256 amount) external {
        pool.swap(address(this), token0, amount, token0 ? 2 ** 33 : 2 ** 159, "");
    }

    function uniswapV3MintCallback(uint256 owed0, uint256 owed1, bytes calldata data) external {
        uniswapV3SwapCallback(int256(owed0), int256(owed1), data);
    }

    function uniswapV3SwapCallback(int256 owed0, int256 owed1, bytes calldata) public {
        if (owed0 > 0) Pool(msg.sender).token0().mint(msg.sender, uint256(owed0));
        if (owed1 > 0) Pool(msg.sender).token1().mint(msg.sender, uint256(owed1));
    }
}
