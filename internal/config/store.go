package config

import (
	"encoding/hex"
	"slices"
	"time"
)

// Retention says how long the store keeps what nothing needs any more.
type Retention struct {
	Log   time.Duration `yaml:"log" doc:"How long the audit log and its charts keep a record, such as 365d; at least 1d. Default: for ever."`
	Calls time.Duration `yaml:"calls" doc:"How long ended calls, their idempotency keys and idle runs are kept, such as 30d; at least 1d. Default: for ever."`
}

// StoreKey returns the key that database_key gives, or nil. It fails for a
// client that lacks the variable or file of the database.
func (c *Config) StoreKey() ([]byte, error) {
	if c.Lacks("database") {
		return nil, c.Errorf("database", "its variable or file is missing, so the store cannot be opened; provide it")
	}
	if c.DatabaseKey == "" {
		return nil, nil
	}
	if c.Database == "" {
		return nil, c.Errorf("database_key", "it goes with `database:`; SQLite's key is a file in the state folder")
	}
	key, err := hex.DecodeString(c.DatabaseKey)
	if err != nil || len(key) != 32 {
		return nil, c.Errorf("database_key", "write 64 hex digits, as `openssl rand -hex 32` or `countersign store key` prints them")
	}
	return key, nil
}

// Lacks reports that a client left a setting at its default, for want of its
// variable or file.
func (c *Config) Lacks(setting string) bool { return slices.Contains(c.unresolved, setting) }

func (c *Config) checkStore() (problems []error) {
	if _, err := c.StoreKey(); err != nil {
		problems = append(problems, err)
	}
	for setting, age := range map[string]time.Duration{"retention.log": c.Retention.Log, "retention.calls": c.Retention.Calls} {
		if age != 0 && age < 24*time.Hour {
			problems = append(problems, c.Errorf(setting, "keep at least a day, such as 30d; remove the setting to keep everything"))
		}
	}
	return problems
}
