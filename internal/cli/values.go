package cli

import (
	"errors"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/alecthomas/kong"

	"github.com/hooklog/hooklog/domain/ingest"
)

// trimValues drops the spaces and newlines that come with pasting, from the
// flags, arguments and variables of every command. A blank variable, which is
// what a template leaves for a missing value, counts as unset.
func trimValues(k *kong.Kong) error {
	return kong.Visit(k.Model, func(node kong.Visitable, next kong.Next) error {
		if value, ok := node.(*kong.Value); ok {
			if !value.IsBool() || value.Target.Kind() == reflect.Bool { // only its own mapper says that a *bool takes no value
				value.Mapper = trimmed{value.Mapper}
			}
			value.Tag.Envs = slices.DeleteFunc(slices.Clone(value.Tag.Envs), func(name string) bool {
				text, set := os.LookupEnv(name)
				return set && strings.TrimSpace(text) == ""
			})
		}
		return next(nil)
	})
}

type trimmed struct{ kong.Mapper }

var roundCommas = regexp.MustCompile(`\s*,\s*`)

// mustSayIt is true where "" is most likely a script's unset variable: an
// empty --types would stand for every type.
func mustSayIt(v *kong.Value) bool {
	return v.Required || v.IsSlice() && !v.Tag.Has("env")
}

func (t trimmed) Decode(ctx *kong.DecodeContext, target reflect.Value) error {
	if text, ok := ctx.Scan.Peek().Value.(string); ok {
		if text = strings.TrimSpace(text); text == "" && mustSayIt(ctx.Value) {
			return errors.New("is empty; give a value")
		} else if ctx.Value.Enum != "" {
			text = strings.ToLower(text)
		} else if target.Type() == reflect.TypeFor[[]int]() || target.Type() == reflect.TypeFor[*[]string]() {
			text = roundCommas.ReplaceAllString(text, ",")
		} else if span, err := parseSpan(text); err == nil && target.Type() == reflect.TypeFor[time.Duration]() {
			text = span.String()
		}
		ctx.Scan.PushTyped(text, ctx.Scan.Pop().Type)
	}
	err := t.Mapper.Decode(ctx, target)
	if target.Kind() == reflect.Slice && target.Type().Elem().Kind() == reflect.String {
		for i := range target.Len() {
			target.Index(i).SetString(strings.TrimSpace(target.Index(i).String()))
		}
	}
	return err
}

// seconds is a flag in seconds, or with a unit: 90, 15m, 1h30m, 7d.
type seconds int

var days = regexp.MustCompile(`^(\d{1,4})d$`)

func parseSpan(text string) (time.Duration, error) {
	if m := days.FindStringSubmatch(text); m != nil {
		n, err := strconv.Atoi(m[1])
		return time.Duration(n) * 24 * time.Hour, err
	}
	return time.ParseDuration(text)
}

func (s *seconds) UnmarshalText(b []byte) error {
	text := strings.TrimSpace(string(b))
	if _, err := strconv.Atoi(text); err == nil {
		text += "s"
	}
	span, err := parseSpan(text)
	if err != nil || span < 0 || span%time.Second != 0 {
		return errors.New("give whole seconds, or a span such as 15m, 2h or 7d")
	}
	*s = seconds(span / time.Second)
	return nil
}

// moment is a flag for a time, or for a span before now, in RFC 3339.
type moment string

func (m *moment) UnmarshalText(b []byte) error {
	text := string(b)
	if _, err := time.Parse(time.RFC3339, text); err == nil {
		*m = moment(text)
		return nil
	}
	if span, err := parseSpan(strings.TrimSuffix(text, " ago")); err == nil && span > 0 {
		*m = moment(time.Now().Add(-span).UTC().Format(time.RFC3339))
		return nil
	}
	t, err := ingest.ParseTime("", text)
	if err != nil {
		return errors.New(err.Error() + "; or give a span before now, such as 2h or 7d")
	}
	*m = moment(t.Format(time.RFC3339))
	return nil
}

// toTime returns the zero time for a flag that was not given.
func (m moment) toTime() time.Time {
	t, _ := time.Parse(time.RFC3339, string(m)) // UnmarshalText has checked the rest
	return t
}

// timeRange is embedded by the commands that pick by time.
type timeRange struct {
	Since moment `placeholder:"TIME" help:"From this time on: 2026-09-22T09:00:00Z, or a span before now such as 2h or 7d."`
	Until moment `placeholder:"TIME" help:"Before this time."`
}

// limited is embedded by the commands that list.
type limited struct {
	Limit uint `default:"100" help:"The most rows to show; 0 for all."`
}
