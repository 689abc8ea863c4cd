package policy

import (
	"math/big"
	"regexp"
	"strings"
	"testing"
)

func FuzzMatchAgreesWithARegularExpression(f *testing.F) {
	f.Add("a*b*b", "abb")
	f.Add("ab*ba", "aba")
	f.Add("ab", "abc")
	f.Fuzz(func(t *testing.T, pattern, name string) {
		pattern, name = strings.ToValidUTF8(pattern, ""), strings.ToValidUTF8(name, "")
		reference, err := regexp.Compile(`(?s)^` + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, `.*`) + `$`)
		if err == nil && Match(pattern, name) != reference.MatchString(name) {
			t.Errorf("Match(%q, %q) is %t", pattern, name, Match(pattern, name))
		}
	})
}

func FuzzAnAmountIsRoundedUpByLessThanAMillionth(f *testing.F) {
	for _, seed := range []string{"12.50", "0", "1e-9", "4e12", "-1", "100"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		amount, err := ParseAmount(text)
		if err != nil {
			return
		}
		exact, _ := new(big.Rat).SetString(text)
		if amount < 0 || big.NewRat(int64(amount), int64(Unit)).Cmp(exact) < 0 || big.NewRat(int64(amount)-1, int64(Unit)).Cmp(exact) >= 0 {
			t.Errorf("%q is read as %v", text, amount)
		}
		if again, err := ParseAmount(amount.String()); err != nil || again != amount {
			t.Errorf("%v is read back as %v, %v", amount, again, err)
		}
	})
}
