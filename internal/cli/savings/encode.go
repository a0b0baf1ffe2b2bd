package savings

import (
	"encoding/csv"
	"io"
	"strconv"
	"time"

	"catnap.dev/catnap/internal/bench/report"
)

var csvHeader = []string{
	"namespace", "name", "pool", "gpu", "simulated", "since", "asOf",
	"heldGPUSeconds", "savedGPUSeconds", "asleepGPUSeconds", "heldCost", "savedCost", "requests", "waitedRequests", "waitSeconds",
}

// WriteCSV writes a row for each model. It has no rows of sums, which a spreadsheet's own sums would count again.
func (s Statement) WriteCSV(out io.Writer) error {
	number := func(value *float64) string {
		if value == nil {
			return ""
		}
		return strconv.FormatFloat(*value, 'f', -1, 64)
	}
	rows := [][]string{csvHeader}
	for _, item := range s.Items {
		row := []string{
			report.CSVText(item.Namespace), report.CSVText(item.Name), report.CSVText(item.Pool), report.CSVText(item.GPU), strconv.FormatBool(item.Simulated),
		}
		if f := item.Figures; f != nil {
			row = append(row, item.Since.Format(time.RFC3339), s.AsOf.Format(time.RFC3339),
				number(&f.HeldGPUSeconds), number(&f.SavedGPUSeconds), number(&f.AsleepGPUSeconds), number(f.HeldCost), number(f.SavedCost),
				strconv.FormatInt(f.Requests, 10), strconv.FormatInt(f.WaitedRequests, 10), number(&f.WaitSeconds))
		}
		rows = append(rows, append(row, make([]string, len(csvHeader)-len(row))...))
	}
	return csv.NewWriter(out).WriteAll(rows)
}
