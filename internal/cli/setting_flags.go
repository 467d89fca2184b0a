package cli

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/schemas/api"
	"github.com/hooklog/hooklog/schemas/settings"
)

// flagName is the setting's name in kebab case. A duration flag takes a unit, so its name has none.
func flagName(s settings.Setting) string {
	return strings.ReplaceAll(strings.TrimSuffix(s.Name, "_seconds"), "_", "-")
}

// flagType returns a type that parses the flag's text and converts to s.Type.
func flagType(s settings.Setting) reflect.Type {
	switch {
	case strings.HasSuffix(s.Name, "_seconds"):
		return reflect.TypeFor[seconds]()
	case s.Type == reflect.TypeFor[[]int]():
		return reflect.TypeFor[schedule]()
	case s.Type == reflect.TypeFor[domain.RateLimit]():
		return reflect.TypeFor[rateLimit]()
	}
	return s.Type
}

// newSettingFlags returns a struct with one pointer flag for each endpoint setting.
func newSettingFlags() kong.Plugins {
	var fields []reflect.StructField
	for _, s := range settings.All {
		if s.Tag.Get("flag") == "-" {
			continue
		}
		tag := fmt.Sprintf("name:%q placeholder:%q help:%q", flagName(s), s.Tag.Get("placeholder"), cmp.Or(s.Tag.Get("help"), s.Tag.Get("doc")))
		if s.Tag.Get("section") != "general" {
			tag += ` group:"Flow"`
		}
		if s.Type.Kind() == reflect.Bool {
			tag += ` negatable:""`
		}
		fields = append(fields, reflect.StructField{Name: s.FieldName, Type: reflect.PointerTo(flagType(s)), Tag: reflect.StructTag(tag)})
	}
	return kong.Plugins{reflect.New(reflect.StructOf(fields)).Interface()}
}

// applySettingFlags copies the flags that were given to change.
func applySettingFlags(flags kong.Plugins, change *api.WebhookChange) {
	for _, s := range settings.All {
		if flag := reflect.ValueOf(flags[0]).Elem().FieldByName(s.FieldName); flag.IsValid() && !flag.IsNil() {
			s.Set(change, flag.Elem())
		}
	}
}

// listSettingFlags returns the values of --unset, as a kong enum.
func listSettingFlags() string {
	var names []string
	for _, s := range settings.All {
		names = append(names, flagName(s))
	}
	return strings.Join(names, ", ")
}

func unsetSettings(change *api.WebhookChange, flagNames []string) {
	for _, s := range settings.All {
		if slices.Contains(flagNames, flagName(s)) {
			s.MarkGiven(change)
		}
	}
}

type schedule []int

func (s *schedule) UnmarshalText(text []byte) error {
	if *s = (schedule{}); string(text) == "none" {
		return nil
	}
	for part := range strings.SplitSeq(string(text), ",") {
		var delay seconds
		if err := delay.UnmarshalText([]byte(part)); err != nil {
			return err
		}
		*s = append(*s, int(delay))
	}
	return nil
}

type rateLimit domain.RateLimit

func (r *rateLimit) UnmarshalText(text []byte) (err error) {
	count, span, _ := strings.Cut(string(text), "/")
	if len(span) == 1 && strings.Contains("smhd", span) {
		span = "1" + span
	}
	r.Count, err = strconv.Atoi(strings.TrimSpace(count))
	if err != nil || (*seconds)(&r.PerSeconds).UnmarshalText([]byte(span)) != nil {
		return errors.New("give a count and a span, such as 10/s or 100/5m")
	}
	return nil
}
