package config

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

// suggest names the valid word that was probably meant, or else all of them.
func suggest(word string, valid []string) string {
	fold := strings.NewReplacer("_", "", "-", "", " ", "")
	word = fold.Replace(strings.ToLower(word[:min(len(word), 64)]))
	best, least := "", len(word)/3+2
	for _, candidate := range valid {
		if distance := levenshtein.ComputeDistance(word, fold.Replace(candidate)); distance < least {
			best, least = candidate, distance
		}
	}
	if best != "" {
		return fmt.Sprintf("did you mean %q?", best)
	}
	return "use one of: " + strings.Join(valid, ", ")
}
