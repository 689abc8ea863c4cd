package audit

import (
	"bytes"
	"crypto/ed25519"
	"encoding/json"
	"strings"
	"testing"
	"time"
)

func signed() (ed25519.PublicKey, Checkpoint, string) {
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	c := Sign(key, KindHeads, time.Unix(1e9, 0), []Head{Head{Chain: 1}.Next([]byte("{}"))})
	line, _ := json.Marshal(c)
	return key.Public().(ed25519.PublicKey), c, string(line)
}

func TestCheckpointsAreReadAsPeopleSaveThem(t *testing.T) {
	key, _, line := signed()
	read, err := ReadCheckpoints(strings.NewReader("\ufeff" + line + "\r\n\r\n" + line))
	if err != nil || len(read) != 2 || read[1].Check(KindHeads, key) != nil || read[1].Check(KindCut, key) == nil {
		t.Errorf("read %v, %v", read, err)
	}
	for _, text := range []string{"", "\n", "{}", line[:40], line + "x"} {
		if _, err := ReadCheckpoints(strings.NewReader(text)); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func FuzzOnlyWhatWasSignedPassesTheCheck(f *testing.F) {
	key, original, line := signed()
	f.Add(line)
	f.Add(strings.Replace(line, `"seq":1`, `"seq":2`, 1))
	f.Fuzz(func(t *testing.T, text string) {
		read, _ := ReadCheckpoints(strings.NewReader(text))
		for _, c := range read {
			if c.Check(KindHeads, key) == nil && !bytes.Equal(c.message(), original.message()) {
				t.Errorf("%+v passed", c)
			}
		}
	})
}
