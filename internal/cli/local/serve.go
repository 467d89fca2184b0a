package local

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"runtime/pprof"
	"syscall"

	"github.com/hooklog/hooklog/internal/cli/configfile"
	"github.com/hooklog/hooklog/internal/node"
	"github.com/hooklog/hooklog/internal/tlscert"
	"github.com/hooklog/hooklog/projections"
)

type serveCommand struct {
	configfile.Flag
	node.Config
	Logging    logging `embed:""`
	CPUProfile string  `env:"HOOKLOG_CPU_PROFILE" name:"cpu-profile" placeholder:"FILE" help:"Write a CPU profile of the whole run."`
}

func (serveCommand) Help() string {
	return `With no settings it keeps an embedded log in ./hooklog-data, and generates the
admin token and the secret key there. To give your own, set HOOKLOG_ADMIN_TOKEN
and HOOKLOG_SECRET_KEY (64 hex digits); with --brokers both are required.

Examples:

	hooklog serve --allow-network 127.0.0.0/8
	hooklog serve --brokers kafka:9092 --listen :8080 --advertise http://node1:8080`
}

func (c *serveCommand) Run(ctx context.Context) error {
	c.Logger, c.Version = c.Logging.logger(), version()
	if c.CPUProfile != "" {
		f, err := os.Create(c.CPUProfile)
		if err != nil {
			return err
		}
		defer f.Close()
		if err := pprof.StartCPUProfile(f); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	if os.Getenv("GOGC") == "" {
		paceGarbageCollector()
	}
	c.OnContention = newContentionHandler()
	go growDescriptorTable()
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)
	err := c.serve(ctx, hangups)
	// A second failure in one process points to the disk, so it is not retried.
	if projections.IsDamage(err) && ctx.Err() == nil {
		c.Logger.Error("restarting to rebuild the projections", "error", err.Error())
		err = c.serve(ctx, hangups)
	}
	return err
}

func (c *serveCommand) serve(ctx context.Context, hangups <-chan os.Signal) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	n, listener, err := node.Listen(ctx, c.Config)
	if err != nil {
		return err
	}
	go func() {
		select {
		case <-n.Ready():
			c.Logger.Info("ready", "url", n.Services.PublicURL, "version", c.Version, "node", n.ID)
			c.reloadOnSignal(ctx, n, hangups)
		case <-ctx.Done():
		}
		c.Logger.Info("finishing the attempts in flight")
	}()
	return errors.Join(n.Serve(ctx, listener), n.Close())
}

// reloadOnSignal reads the TLS files and the secret keys again at each signal, until ctx ends.
func (c *serveCommand) reloadOnSignal(ctx context.Context, n *node.Node, signals <-chan os.Signal) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-signals:
		}
		if c.TLS != (tlscert.Config{}) {
			if err := n.ReloadCertificates(); err != nil {
				c.Logger.Error("kept the TLS certificate as it was", "error", err)
			} else {
				c.Logger.Info("read the TLS certificate again")
			}
			if c.SecretKey != "" {
				continue // a key from the environment cannot change, so the signal was for the certificate
			}
		}
		if err := n.ReloadKeys(ctx); err != nil {
			c.Logger.Error("kept the secret keys as they were", "error", err)
		} else {
			c.Logger.Info("read the secret keys again")
		}
	}
}
