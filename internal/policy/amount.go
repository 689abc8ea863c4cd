package policy

import (
	"fmt"
	"math/big"
	"strings"
)

// An Amount is a quantity of money, or of anything that is summed, in
// millionths.
type Amount int64

// Unit is the Amount 1.
const Unit Amount = 1_000_000

// maxAmount leaves room to add two amounts without overflow.
const maxAmount = 4_000_000_000_000 * Unit

// ParseAmount reads a decimal number that is not negative, rounding up to a
// millionth so that many small amounts cannot slip under a cap.
func ParseAmount(text string) (Amount, error) {
	_, exponent, _ := strings.Cut(strings.ToLower(text), "e")
	if len(text) <= 64 && len(exponent) <= 4 && strings.Trim(text, "0123456789.eE+-") == "" {
		if r, ok := new(big.Rat).SetString(text); ok && r.Sign() >= 0 {
			n := new(big.Int).Mul(r.Num(), big.NewInt(int64(Unit)))
			n.Add(n, r.Denom()).Sub(n, big.NewInt(1)).Quo(n, r.Denom())
			if n.IsInt64() && Amount(n.Int64()) <= maxAmount {
				return Amount(n.Int64()), nil
			}
		}
	}
	return 0, fmt.Errorf("%.40q is not an amount; write a number from 0 to %s, such as 12.50", text, maxAmount)
}

// String returns the amount as a decimal number.
func (a Amount) String() string {
	text := big.NewRat(int64(a), int64(Unit)).FloatString(6)
	return strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
}
