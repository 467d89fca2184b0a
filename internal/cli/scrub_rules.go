package cli

import (
	"slices"

	"github.com/hooklog/hooklog/internal/cli/console"
	"github.com/hooklog/hooklog/schemas/api"
)

type scrubRulesCmd struct {
	remote
	List   scrubListCmd   `cmd:"" default:"withargs" help:"List the rules added to the built-in ones."`
	Add    scrubAddCmd    `cmd:"" help:"Cut keys out of future events."`
	Remove scrubRemoveCmd `cmd:"" help:"Stop cutting them."`
}

func (scrubRulesCmd) Help() string {
	return "A key matches at any depth and in any case style.\n\n" + examples(
		"hooklog scrub-rules add 'order.*' card_number cvc", "hooklog scrub-rules remove 'order.*' cvc")
}

func (s *session) showRules(rules []api.ScrubRule, err error) error {
	return console.Table[api.ScrubRule]{
		Noun: "added rule", Header: "TYPES KEYS", Row: func(r api.ScrubRule) []any { return []any{r.Types, r.Keys} },
	}.PrintResult(s.Console, rules, err)
}

type scrubListCmd struct{}

func (scrubListCmd) Run(s *session) error { return s.showRules(s.client.ScrubRules(s.ctx)) }

// editRule replaces the keys of all rules for types with what edit makes of them.
func (s *session) editRule(types string, edit func(keys []string) ([]string, error)) error {
	rules, err := s.client.ScrubRules(s.ctx)
	if err != nil {
		return err
	}
	var keys []string
	rules = slices.DeleteFunc(rules, func(r api.ScrubRule) bool {
		if r.Types == types {
			keys = append(keys, r.Keys...)
		}
		return r.Types == types
	})
	if keys, err = edit(keys); err != nil {
		return err
	}
	if slices.Sort(keys); len(keys) > 0 {
		rules = append(rules, api.ScrubRule{Types: types, Keys: slices.Compact(keys)})
	}
	return s.showRules(s.client.PutScrubRules(s.ctx, rules))
}

type ruleArg struct {
	Types string `arg:"" help:"A type, a pattern such as 'link.*', or '*'."`
}

type scrubAddCmd struct {
	ruleArg
	Keys []string `arg:"" help:"The members' names."`
}

func (c scrubAddCmd) Run(s *session) error {
	return s.editRule(c.Types, func(keys []string) ([]string, error) { return append(keys, c.Keys...), nil })
}

type scrubRemoveCmd struct {
	ruleArg
	Keys []string `arg:"" optional:"" help:"The members' names; the whole rule by default."`
}

func (c scrubRemoveCmd) Run(s *session) error {
	return s.editRule(c.Types, func(keys []string) ([]string, error) {
		if len(keys) == 0 || slices.ContainsFunc(c.Keys, func(key string) bool { return !slices.Contains(keys, key) }) {
			return nil, fail(exitNotFound, `no such rule or key; "hooklog scrub-rules list" shows those that can be removed`)
		}
		return slices.DeleteFunc(keys, func(key string) bool { return len(c.Keys) == 0 || slices.Contains(c.Keys, key) }), nil
	})
}
