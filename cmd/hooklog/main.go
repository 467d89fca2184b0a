// Command hooklog is the server and its command line.
package main

import (
	"os"

	"github.com/hooklog/hooklog/internal/cli"
)

func main() { os.Exit(cli.Main()) }
