// Package inner is the stage that runs inside bubblewrap: it sets limits,
// applies Landlock, hands descriptors to the parent and becomes the command.
//
// It is entered from init, and imports only syscall, so the runtime reaches it
// before package os and all that depends on it. However large the program is,
// none of its own start-up runs.
package inner

// Trigger is the environment variable that turns a process into the inner stage.
const Trigger = "COUNTERSIGN_SANDBOX_INNER"

// The descriptors that the inner stage inherits.
const (
	ExeFD    = 3 + iota // this program
	PlanFD              // the plan: entries of one Op byte and a text, each ended by NUL
	ReportFD            // a packet socket: first the descriptors, then at most one error
	ExtraFD             // the first of those that bubblewrap or an entry names
)

// The entries of a plan, applied in order. Numbers are decimal, followed by a space.
const (
	OpShare    = 's' // path: send the parent a descriptor for this folder
	OpListen   = 'n' // port: send the parent a listener on the loopback interface
	OpJoin     = 'j' // descriptor: join the control group whose task list this is
	OpLimit    = 'l' // resource, value
	OpLandlock = 'L' // handled rights, scopes: start a rule set
	OpAllow    = 'p' // rights, path
	OpPath     = 'x' // a place to look for the program
	OpArg      = 'a'
	OpEnv      = 'e'
)

// NotFound is the exit status, as in a shell, when the program cannot be started.
const NotFound = 127
