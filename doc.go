// Package countersign checks each tool call that a model makes before anything
// happens, so that a mistaken or manipulated model can do little damage.
//
// Start with [New], register tools made by [Func], and pass each of the model's
// tool calls to [Gate.Call]. A call that needs a person is [Pending] until
// [Gate.Decide] approves or declines it.
//
// # Who calls what
//
// A method that takes a [Caller] checks its role, and reaches only its tenant.
// Your code authenticates the caller; never build one from what a model wrote.
//
//   - For the model, as an [Agent]: [Gate.Tools], [Gate.Call] and [Gate.Result].
//     For a tool that your own code runs: [Gate.Claim] and [Gate.Report].
//   - For the code around the model, as a [Harness]: [Gate.OpenRun], [Gate.Tell],
//     [Gate.Charge] and [Gate.Grant].
//   - For a person, as an [Approver]: [Gate.Records], [Gate.Record],
//     [Gate.Decide], [Gate.Edit], [Gate.Withdraw], [Gate.Settle], [Gate.Undo] and
//     [Gate.SetStop].
//   - For the program itself: [Gate.Register], [Gate.SetPolicy], [Gate.Explain]
//     and [Gate.Close].
//   - For a relay of another server's tools: [Gate.SetTools], [Gate.Admit],
//     [Gate.Pinned] and [Gate.AcceptChange].
//
// # Reading the source
//
// A call passes through these files in order: call.go, validate.go, assess.go,
// own.go, decide.go, preview.go, claim.go, execute.go, answer.go and release.go.
// An approved call goes through them again from resume.go.
package countersign
