connections:
  reports:
    url: sqlite://out/reports.db

sources:
  order_files:
    file: inbox/orders_*.csv
    delta: after_delete
    record_mode: mode
    fields:
      doc: text
      customer: text
      amount: decimal(15,2)

stores:
  orders:
    like: order_files
    key: [doc]
    key_figures: [amount]

views:
  by_customer: SELECT customer, sum(amount) AS total FROM orders GROUP BY 1 ORDER BY 1

destinations:
  hub_changes:
    file: out/changes/orders.csv
  hub_totals:
    file: out/totals.csv
    decimal: ","
  hub_table:
    connection: reports
    table: orders
    key: [doc]

dtps:
  orders_in: {from: order_files, to: orders}
  changes_out: {from: orders, to: hub_changes}
  totals_out: {from: by_customer, to: hub_totals, mode: full}
  table_out: {from: orders, to: hub_table}

chains:
  nightly:
    steps:
      - update: hub_*
  send:
    steps:
      - dtp: changes_out
      - dtp: totals_out
      - dtp: table_out
