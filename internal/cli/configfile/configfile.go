// Package configfile reads the server's flags from a YAML file.
package configfile

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
	"go.yaml.in/yaml/v3"

	"github.com/hooklog/hooklog/domain/spelling"
)

const (
	maxFileBytes = 1 << 20
	// maxKeyBytes bounds the search for the nearest key.
	maxKeyBytes = 64
)

// Flag is embedded by the commands that read the server's file. Its keys are
// the flags of "serve"; another command uses those that it shares.
type Flag struct {
	ConfigFile string `name:"config" env:"HOOKLOG_CONFIG" placeholder:"FILE" help:"A YAML file whose keys are the flags of hooklog serve. Flags and variables override it."`
}

// BeforeResolve is kong's hook, called before it fills in the flags that the command line lacks.
func (Flag) BeforeResolve(ctx *kong.Context) error {
	configFlag := ctx.Flags()[slices.IndexFunc(ctx.Flags(), func(f *kong.Flag) bool { return f.Name == "config" })]
	path, _ := ctx.FlagValue(configFlag).(string)
	if path == "" {
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return fmt.Errorf("--config: %w", err)
	}
	defer file.Close()
	values, err := parseFile(file, listServerFlags(ctx.Model))
	if err != nil {
		return fmt.Errorf("--config %s: %w", path, err)
	}
	ctx.AddResolver(kong.ResolverFunc(func(_ *kong.Context, _ *kong.Path, flag *kong.Flag) (any, error) {
		value, found := values[flag.Name]
		if !found || slices.ContainsFunc(flag.Envs, func(name string) bool { return strings.TrimSpace(os.Getenv(name)) != "" }) {
			return nil, nil
		}
		return value, nil
	}))
	return nil
}

func listServerFlags(app *kong.Application) map[string]*kong.Flag {
	flags := map[string]*kong.Flag{}
	serve := app.Children[slices.IndexFunc(app.Children, func(n *kong.Node) bool { return n.Name == "serve" })]
	for _, flag := range serve.Flags {
		flags[flag.Name] = flag
	}
	delete(flags, "config")
	return flags
}

// parseFile returns each flag's value as it would be typed on the command line.
func parseFile(file io.Reader, flags map[string]*kong.Flag) (map[string]string, error) {
	limited := &io.LimitedReader{R: file, N: maxFileBytes + 1}
	decoder := yaml.NewDecoder(limited)
	values := map[string]string{}
	for {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case limited.N == 0:
			return nil, fmt.Errorf("the file is larger than %d MiB", maxFileBytes>>20)
		case errors.Is(err, io.EOF) && len(values) == 0: // defaults could shorten retention, which deletes events
			return nil, errors.New("the file has no settings; check that it was written whole, or leave --config out")
		case errors.Is(err, io.EOF):
			return values, nil
		case err != nil:
			return nil, err
		}
		root := document.Content[0]
		if root.Kind != yaml.MappingNode && root.Tag != "!!null" {
			return nil, fmt.Errorf("line %d: expected one flag a line, such as \"listen: 127.0.0.1:8080\"", root.Line)
		}
		for pair := range slices.Chunk(root.Content, 2) {
			if err := addValue(values, flags, pair[0].Value, pair[1]); err != nil {
				return nil, fmt.Errorf("line %d: %w", pair[0].Line, err)
			}
		}
	}
}

func addValue(values map[string]string, flags map[string]*kong.Flag, key string, node *yaml.Node) error {
	key = key[:min(len(key), maxKeyBytes)]
	name := strings.ReplaceAll(strings.ToLower(strings.TrimLeft(key, "-")), "_", "-")
	flag := flags[name]
	if flag == nil {
		return fmt.Errorf("unknown key %q; the nearest is %q", key, spelling.FindNearest(name, slices.Sorted(maps.Keys(flags))))
	}
	if _, repeated := values[name]; repeated {
		return fmt.Errorf("%s is given twice; remove one", name)
	}
	value, err := formatValue(flag, node)
	if err == nil { // decoded here as well, so that the error names the line
		decoding := &kong.DecodeContext{Value: flag.Value, Scan: kong.ScanAsType(kong.FlagValueToken, value)}
		err = flag.Mapper.Decode(decoding, reflect.New(flag.Target.Type()).Elem())
	}
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	values[name] = value
	return nil
}

// formatValue keeps scalars as text, so that YAML does not turn a key of digits into a number.
func formatValue(flag *kong.Flag, node *yaml.Node) (string, error) {
	if node.Kind != yaml.SequenceNode || !flag.IsSlice() {
		return formatScalar(node)
	}
	items := make([]string, len(node.Content))
	for i, item := range node.Content {
		var err error
		if items[i], err = formatScalar(item); err != nil {
			return "", err
		}
	}
	return kong.JoinEscaped(items, flag.Tag.Sep), nil
}

func formatScalar(node *yaml.Node) (string, error) {
	switch {
	case node.Kind == yaml.AliasNode:
		return formatScalar(node.Alias)
	case node.Kind != yaml.ScalarNode:
		return "", errors.New("expected a single value; put it in quotes if it starts with [ or {")
	case node.Tag == "!!null":
		return "", errors.New("has no value; give one, in quotes if it starts with #, or remove the line")
	}
	return node.Value, nil
}
