# A source says where rows come from. Each new file becomes a numbered request, which can be taken back.
sources:
  order_files:
    file: inbox/orders_*.csv
    delta: after                     # a file holds the rows that are new or have changed
    fields:
      doc: text
      item: int
      day: date
      plant: text
      amount: decimal(15,2)

# A store holds the rows that queries see.
stores:
  orders:                            # the newest row of each key, with a log of the changes
    like: order_files
    key: [doc, item]
    key_figures: [amount]

  monthly:                           # sums by key, kept right from that log
    type: datamart
    key: [month, plant]
    fields:
      month: date
      plant: text
      items: int
      amount: decimal(19,2)

# A DTP moves what is new from a source or store into a store. Fields of the same name map themselves.
dtps:
  orders_in:
    from: order_files
    to: orders

  orders_to_monthly:
    from: orders
    to: monthly
    transform:
      month: date_trunc('month', day)
      items: 1

# `deltachain run nightly` runs this chain now, and `deltachain daemon` on its schedule.
chains:
  nightly:
    schedule: "30 2 * * *"
    steps:
      - load: order_files
      - dtp: orders_in
      - activate: orders
      - dtp: orders_to_monthly
