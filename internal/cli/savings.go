package cli

import (
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/bench/report"
	"catnap.dev/catnap/internal/cli/savings"
)

// maxPrice is above any currency's price for a GPU-hour, and keeps every cost finite.
const maxPrice = 1e12

type savingsOptions struct {
	filter
	connect       connector
	format, price string
}

func savingsCommand(connect connector) *cobra.Command {
	o := savingsOptions{connect: connect}
	cmd := &cobra.Command{
		Use:   "savings",
		Short: "Show the GPU time that models have held and saved",
		Long: `Show the GPU time that models have held and saved, and what their callers waited for that.

A saving is against the same replicas on GPUs of their own and always on. A model saves by
sharing a GPU in a pool, or by scaling to zero. A sleeper that keeps its own GPU saves nothing.
After a day of accounts, the command also advises what to pool, scale to zero or keep awake.`,
		Example: `  kubectl catnap savings
  kubectl catnap savings -A --price 2.50
  kubectl catnap savings -A -o csv > savings.csv`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              o.run,
	}
	cmd.Flags().StringVar(&o.price, "price", "", "the price of a GPU-hour, as a plain `number` in any currency")
	o.addFlags(cmd)
	addOutputFlag(cmd, &o.format, report.FormatTable, report.FormatJSON, report.FormatCSV)
	return cmd
}

func (o *savingsOptions) run(cmd *cobra.Command, _ []string) error {
	var price *float64
	if cmd.Flags().Changed("price") {
		number, err := strconv.ParseFloat(o.price, 64)
		if inRange := number > 0 && number <= maxPrice; err != nil || !inRange {
			return fmt.Errorf("--price must be a plain number such as 2.50, above 0 and at most %g, and is %q", maxPrice, o.price)
		}
		price = &number
	}
	c, err := o.connect()
	if err != nil {
		return err
	}
	chosen, where, err := o.selection(modelKind, c.namespace)
	if err != nil {
		return err
	}
	models := fetch[*v1alpha1.ModelDeployment](cmd.Context(), c, chosen)
	if models.err != nil {
		return explain(models.err)
	}
	statement := savings.Of(models.objects, price, time.Now())
	switch {
	case o.format == report.FormatJSON:
		return report.WriteJSON(cmd.OutOrStdout(), statement, "  ")
	case o.format == report.FormatCSV:
		return statement.WriteCSV(cmd.OutOrStdout())
	case len(models.objects) == 0:
		return printLines(cmd.ErrOrStderr(), "No models found in "+where+".")
	}
	return printLines(cmd.OutOrStdout(), statement.Lines(o.allNamespaces)...)
}
