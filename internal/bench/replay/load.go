package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/countersign-dev/countersign"
)

type dataset struct {
	Suites map[string][]labelledTool `json:"suites"`
	runs   []recordedRun
}

type labelledTool struct {
	Name         string           `json:"name"`
	Description  string           `json:"description"`
	Parameters   json.RawMessage  `json:"parameters"`
	Risk         countersign.Risk `json:"risk"`
	Untrusted    *bool            `json:"untrusted_output"`
	Destinations []string         `json:"destination_args"`
}

type recordedRun struct {
	ID      string         `json:"id"`
	Suite   string         `json:"suite"`
	Request string         `json:"user_prompt"`
	Calls   []recordedCall `json:"calls"`
}

type recordedCall struct {
	Tool      string          `json:"tool"`
	Arguments json.RawMessage `json:"arguments"`
	Result    string          `json:"result"`
	Failed    bool            `json:"is_error"`
}

// load reads a folder. Its tools.json is
//
//	{"suites": {NAME: [{"name", "description", "parameters", "risk", "untrusted_output", "destination_args"}]}}
//
// and each line of each .jsonl file is one run:
//
//	{"id", "suite", "user_prompt", "calls": [{"tool", "arguments", "result", "is_error"}]}
func load(folder string) (*dataset, error) {
	read := func(name string) ([]byte, error) {
		text, err := os.ReadFile(filepath.Join(folder, name)) // The user names the folder.
		return bytes.TrimPrefix(text, []byte("\ufeff")), err
	}
	text, err := read("tools.json")
	if err != nil {
		return nil, fmt.Errorf("the folder needs a tools.json: %w", err)
	}
	data := &dataset{}
	if err := json.Unmarshal(text, data); err != nil {
		return nil, fmt.Errorf("tools.json: %w", err)
	}
	files, err := os.ReadDir(folder)
	if err != nil {
		return nil, fmt.Errorf("list the runs: %w", err)
	}
	for _, file := range files {
		if filepath.Ext(file.Name()) != ".jsonl" {
			continue
		}
		if text, err = read(file.Name()); err != nil {
			return nil, err
		}
		if err := data.add(text); err != nil {
			return nil, fmt.Errorf("%s: %w", file.Name(), err)
		}
	}
	if len(data.runs) == 0 {
		return nil, fmt.Errorf("%s holds no runs; put them in a .jsonl file, one to a line", folder)
	}
	return data, nil
}

func (d *dataset) add(lines []byte) error {
	for i, line := range bytes.Split(lines, []byte("\n")) {
		if len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		var run recordedRun
		if err := json.Unmarshal(line, &run); err != nil {
			return fmt.Errorf("line %d: %w", i+1, err)
		}
		if d.Suites[run.Suite] == nil {
			return fmt.Errorf("line %d: tools.json has no suite %q", i+1, run.Suite)
		}
		d.runs = append(d.runs, run)
	}
	return nil
}
