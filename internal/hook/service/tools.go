package service

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/hook"
	"github.com/countersign-dev/countersign/internal/offlimits"
	"github.com/countersign-dev/countersign/internal/strictjson"
)

// A class is what one of a host's own tools does.
type class int

const (
	unclassed class = iota
	runsShell
	runsPowerShell
	readsFiles
	writesFiles
	patchesFiles
	deletesFiles
	fetches
	searches
	plans // touches only the conversation: to-do lists, questions, subagents
)

func classOf(tool string) class {
	switch tool {
	case "Bash", "Shell", "run_shell_command":
		return runsShell
	case "PowerShell":
		return runsPowerShell
	case "Read", "Glob", "Grep", "LS", "LSP", "NotebookRead", "ReadLints", "SemanticSearch", "List", "view_image",
		"read_file", "read_many_files", "list_directory", "glob", "grep_search", "search_file_content":
		return readsFiles
	case "Write", "Edit", "MultiEdit", "NotebookEdit", "StrReplace", "EditNotebook", "write_file", "replace":
		return writesFiles
	case "apply_patch", "ApplyPatch":
		return patchesFiles
	case "Delete":
		return deletesFiles
	case "WebFetch", "web_fetch":
		return fetches
	case "WebSearch", "google_web_search", "web_search", "ListMcpResourcesTool", "ReadMcpResourceTool", "FetchMcpResource", "ListMcpResources":
		return searches
	case "Task", "Agent", "TodoWrite", "TaskCreate", "TaskGet", "TaskList", "TaskUpdate", "TaskOutput", "TaskStop", "BashOutput", "KillShell",
		"AskUserQuestion", "AskQuestion", "EnterPlanMode", "ExitPlanMode", "EnterWorktree", "Skill", "ToolSearch", "CronList", "StructuredOutput",
		"update_plan", "spawn_agent", "wait_agent", "close_agent", "request_user_input",
		"write_todos", "ask_user", "enter_plan_mode", "exit_plan_mode", "activate_skill", "codebase_investigator", "get_internal_docs":
		return plans
	}
	return unclassed
}

func (e event) class() class {
	if e.ServerTool != "" {
		return unclassed
	}
	if e.Tool == "Monitor" && hook.Fields(e.Input).Text("command") != "" {
		return runsShell
	}
	return classOf(e.Tool)
}

// workDir returns the folder that the event's tool works in.
func (e event) workDir() string {
	args, dir := hook.Fields(e.Input), cmp.Or(e.Dir, e.Project)
	named := cmp.Or(args.Text("dir_path"), args.Text("directory"), args.Text("working_directory"), args.Text("workdir"), args.Text("cwd"))
	if e.class() != runsShell || named == "" {
		return dir
	}
	return inDir(dir, named)
}

func inDir(dir, name string) string {
	if filepath.IsAbs(name) {
		return filepath.Clean(name)
	}
	return filepath.Join(dir, name)
}

// describe returns what the gate is to know of one of the host's own tools, and the arguments to judge.
// A tool that it does not know gets the cautious defaults.
func (e event) describe() (countersign.Tool, json.RawMessage) {
	dir := e.workDir()
	tool := countersign.Tool{Dirs: slices.Compact([]string{dir, cmp.Or(e.Project, e.Dir, dir)})}
	args, class := hook.Fields(e.Input), e.class()
	if class == unclassed {
		return tool, e.Input
	}
	// The user's own files do not taint, or every conversation would be tainted. Nor do they vouch: the model can write them.
	tool.Risk, tool.Trusted, tool.Unvouching = countersign.Read, true, true
	switch class {
	case runsShell, runsPowerShell:
		// The model's own account of a command proves nothing, and differs from one try to the next.
		tool.Shell, args = "command", args.Delete("description")
		if class == runsPowerShell {
			// It is read as sh for the sake of deny rules, which cannot show it to be harmless.
			tool.Risk, tool.Trusted = countersign.Irreversible, false
		}
	case readsFiles:
		tool.Paths = []string{"include", "glob"}
		home, _ := os.UserHomeDir()
		searched := inDir(dir, cmp.Or(args.Text("path"), args.Text("dir_path")))
		if slices.Contains([]string{"Grep", "grep_search", "search_file_content"}, e.Tool) && (offlimits.Within(home, searched) || args.Text("path") == "~") {
			tool.Risk = countersign.Irreversible // it would read the credentials there too
		}
	case fetches:
		tool.Trusted, tool.Destinations = false, []string{"url"}
		if args.Get("url") == nil {
			args = args.Set("url", stringList(links(args.Text("prompt"))))
		}
	case searches:
		tool.Trusted = false
	case patchesFiles, writesFiles, deletesFiles:
		files := []string{cmp.Or(args.Text("file_path"), args.Text("notebook_path"), args.Text("path"), args.Text("target_notebook"))}
		deletes := class == deletesFiles
		if class == patchesFiles {
			files, deletes = patched(hook.Text(e.Input))
			args = args.Set("paths", stringList(files))
		}
		if tool.Risk = countersign.Reversible; deletes || len(files) == 0 || slices.ContainsFunc(files, e.outside) {
			tool.Risk = countersign.Irreversible
		}
		if class == patchesFiles && hook.Fields(e.Input) == nil {
			return tool, args.Set("patch", e.Input).Append(nil)
		}
	default:
	}
	if hook.Fields(e.Input) == nil {
		return tool, e.Input // the gate refuses arguments that are no object
	}
	if class == runsShell || class == fetches || class == readsFiles {
		args = args.Set("cwd", strictjson.Quote(nil, dir))
	}
	return tool, args.Append(nil)
}

// outside reports whether a file lies outside the project and the places where hosts keep scratch files, plans and notes.
func (e event) outside(file string) bool {
	home, _ := os.UserHomeDir()
	paths, err := offlimits.Resolve(inDir(e.workDir(), file), cmp.Or(e.Project, e.Dir), home, os.TempDir(), "/tmp")
	if err != nil || file == "" || strings.HasPrefix(file, "~") {
		return true
	}
	path, project, home := paths[0], paths[1], paths[2]
	switch {
	case offlimits.Within(path, project):
		return false
	case offlimits.Within(path, home):
		return !offlimits.Within(path, filepath.Join(home, ".claude", "plans"), filepath.Join(home, ".claude", "projects"), filepath.Join(home, ".gemini", "tmp"))
	}
	return !offlimits.Within(path, paths[3:]...)
}

// patched lists the files that a patch in Codex's format touches, and reports whether it deletes any.
func patched(patch string) (files []string, deletes bool) {
	for line := range strings.Lines(patch) {
		header, file, _ := strings.Cut(strings.TrimSpace(line), ": ")
		if slices.Contains([]string{"*** Add File", "*** Update File", "*** Delete File", "*** Move to"}, header) {
			files, deletes = append(files, strings.TrimSpace(file)), deletes || header == "*** Delete File"
		}
	}
	return files, deletes
}

// links returns the addresses in a text. Gemini CLI's fetch tool takes them in a prompt.
func links(text string) []string {
	return slices.DeleteFunc(strings.Fields(text), func(word string) bool { return !strings.Contains(word, "://") })
}

func stringList(list []string) []byte {
	quoted := make([][]byte, len(list))
	for i, s := range list {
		quoted[i] = strictjson.Quote(nil, s)
	}
	return strictjson.Array(nil, quoted)
}
