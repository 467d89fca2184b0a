package local

import (
	"context"
	"os"

	"github.com/hooklog/hooklog/internal/demo"
)

type demoCommand struct {
	Once   bool   `help:"Exit after the walk-through instead of serving on."`
	Listen string `default:"127.0.0.1:0" help:"The server's address; port 0 picks a free one."`
}

func (c *demoCommand) Run(ctx context.Context) error {
	return demo.Run(ctx, os.Stdout, demo.Options{Listen: c.Listen, Once: c.Once, Version: version()})
}
