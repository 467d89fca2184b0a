package cli

import (
	"context"
	"os"
	"strings"

	"github.com/hooklog/hooklog/domain/signing"
	"github.com/hooklog/hooklog/internal/cli/console"
	"github.com/hooklog/hooklog/internal/cli/records"
)

// schemeFlags repeat the server's settings that shape signatures.
type schemeFlags struct {
	Brand   string `env:"HOOKLOG_BRAND" placeholder:"NAME" help:"The server's --brand, if it has one."`
	Schemes string `env:"HOOKLOG_SCHEMES" placeholder:"FILE" predictor:"file" help:"The server's --schemes, if it has any."`
}

func (f schemeFlags) load() (*signing.Set, error) {
	var custom []signing.Custom
	if f.Schemes != "" {
		file, err := os.ReadFile(f.Schemes)
		if err != nil {
			return nil, err
		}
		if custom, err = signing.ParseCustom(file); err != nil {
			return nil, err
		}
	}
	return signing.NewSet(f.Brand, custom)
}

// secretFlags give a signing secret, and the scheme that it is for.
type secretFlags struct {
	Scheme     string `placeholder:"NAME" help:"elido, linkharbor, standard, standard-ed25519, stripe, github, or the operator's own."`
	Secret     string `xor:"secret" placeholder:"SECRET" help:"The signing secret."`
	SecretFile string `xor:"secret" placeholder:"FILE" predictor:"file" help:"A file that holds it, or - for standard input; this keeps it out of the shell's history."`
}

func (f secretFlags) read(ctx context.Context, con *console.Console) (string, error) {
	if f.SecretFile == "" {
		return f.Secret, nil
	}
	text, err := readWith(ctx, con, f.SecretFile, records.Text)
	secret := strings.TrimSpace(string(text))
	if err == nil && secret == "" {
		err = fail(exitInvalid, "--secret-file %s is empty", f.SecretFile)
	}
	return secret, err
}

type signingFlags struct {
	secretFlags
	schemeFlags
}
