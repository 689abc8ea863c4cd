package upstream

import (
	"strings"
	"testing"
)

func TestTheEndOfStandardErrorHoldsNoPartOfALine(t *testing.T) {
	var stderr tail
	for _, part := range []string{"first\n", strings.Repeat("x", 9<<10) + " half a", " sec", "ret\nlast\n"} {
		_, _ = stderr.Write([]byte(part))
	}
	if got := stderr.String(); got != "last" {
		t.Errorf("got %.80q", got)
	}
}
