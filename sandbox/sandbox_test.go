package sandbox

import "testing"

func TestEveryLimitHasADefault(t *testing.T) {
	if l := new(Sandbox).limits(false); l.Time <= 0 || l.CPU <= 0 || l.Memory <= 0 || l.Processes <= 0 || l.Disk <= 0 || l.Output <= 0 {
		t.Errorf("%+v", l)
	}
}
