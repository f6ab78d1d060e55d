// SPDX-License-Identifier: MIT
pragma solidity ^0.8.20;

/// One view for each kind of answer that an indexer has to tell apart.
contract Gauge {
    struct Band {
        int24 low;
        int24 high;
    }

    struct Report {
        string label;
        Band band;
        uint256[] history;
    }

    error Paused(uint256 level);

    uint256 public level;
    uint256 public visits;

    // These share slot 2.
    uint160 private packedPrice;
    int24 private packedTick;
    bool private packedFlag;

    function set(uint256 next) external payable {
        level = next;
        (packedPrice, packedTick, packedFlag) = (type(uint160).max, -int24(uint24(next)), next % 2 == 1);
        if (next >= 10) payable(address(0xBEEF)).transfer(msg.value - 1);
    }

    function names() external view returns (string[] memory) {
        return new string[](level % 4);
    }

    function huge() external view returns (uint256) {
        return type(uint256).max - level;
    }

    function drift() external view returns (int128) {
        return 3 - int128(uint128(level));
    }

    function isOdd() external view returns (bool) {
        return level % 2 == 1;
    }

    function slot() external view returns (uint160 price, Band memory band) {
        return (uint160(level), Band(-int24(uint24(level)), int24(uint24(level))));
    }

    function report() external view returns (Report memory result) {
        result.label = "a label that makes the struct dynamic";
        result.band.low = -7 * int24(uint24(level));
        result.history = new uint256[](2);
        result.history[1] = level * 11;
    }

    function evenOnly() external view returns (uint256) {
        require(level % 2 == 0, "level is odd");
        return level;
    }

    function paused() external view returns (uint256) {
        revert Paused(level);
    }

    function bare() external pure returns (uint256) {
        revert();
    }

    function nothing() external view {}

    /// Writes, so that a second call in the same multicall would see the first.
    function visit(uint256) external returns (uint256) {
        return ++visits;
    }

    /// Takes about `gas` to answer: fine alone, and starved as one of several.
    function costly(uint256 gas) external view returns (uint256) {
        spend(gas);
        return level + gas;
    }

    function burner() external pure returns (uint256) {
        assembly {
            invalid()
        }
    }

    /// Growing memory costs much gas and little time.
    function spend(uint256 gas) private pure {
        uint256 words = 1;
        while ((words * words) / 512 < gas) words += 500;
        assembly {
            mstore(mul(words, 32), 1)
        }
    }
}
