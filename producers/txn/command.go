package txn

import (
	"context"
	"encoding/json"
	"fmt"
)

// Call is a command on its way to a partition's owner, which may be another node.
type Call struct {
	Partition int             `json:"partition"`
	Name      string          `json:"name"`
	Input     json.RawMessage `json:"input"`
}

// Bus has a partition's owner run a Call in a transaction of its own, and
// returns the output once that is committed and in force.
type Bus interface {
	Exec(ctx context.Context, c Call) (json.RawMessage, error)
}

// Committer is the owner of one partition.
type Committer interface {
	Partition() int
	// Commit has fill write a transaction of its own, and returns once that is
	// durable and applied. If fill returns an error, nothing is committed.
	Commit(ctx context.Context, fill func(*Tx) error) error
}

// Command is a change that any node can request.
type Command[In, Out any] struct{ name string }

var handlers = map[string]func(*Tx, json.RawMessage) (json.RawMessage, error){}

// Define registers a command; call it from a package-level variable. If run
// returns an error, nothing that it wrote is committed. It blocks the
// commit loop, so it must be brief and make no network call.
func Define[In, Out any](name string, run func(*Tx, In) (Out, error)) Command[In, Out] {
	if handlers[name] != nil {
		panic("two commands are named " + name)
	}
	handlers[name] = func(tx *Tx, input json.RawMessage) (json.RawMessage, error) {
		var in In
		if err := json.Unmarshal(input, &in); err != nil {
			return nil, fmt.Errorf("input of %s: %w", name, err)
		}
		out, err := run(tx, in)
		if err != nil {
			return nil, err
		}
		return json.Marshal(out)
	}
	return Command[In, Out]{name}
}

// Run executes the command on a partition.
func (c Command[In, Out]) Run(ctx context.Context, bus Bus, partition int, in In) (out Out, err error) {
	input, err := json.Marshal(in)
	if err != nil {
		return out, err
	}
	output, err := bus.Exec(ctx, Call{partition, c.name, input})
	if err != nil {
		return out, err
	}
	err = json.Unmarshal(output, &out)
	return out, err
}

// Dispatch runs a Call in tx.
func (tx *Tx) Dispatch(c Call) (json.RawMessage, error) {
	run := handlers[c.Name]
	if run == nil {
		return nil, fmt.Errorf("this node does not know the command %s; finish upgrading the cluster", c.Name)
	}
	return run(tx, c.Input)
}
