connections:
  shop:
    url: ${env.SHOP_URL}

sources:
  order_changes:
    connection: shop
    table: orders
    cdc: true
  customer_changes:
    connection: shop
    table: customers
    delta_field: changed_at
  open_credit:
    connection: shop
    query: SELECT region, sum(credit)::numeric(15,2) AS credit FROM customers GROUP BY region

stores:
  orders:
    like: order_changes
    key: [id]
    key_figures: [amount]
  customers:
    like: customer_changes
    key: [id]
  revenue:
    type: datamart
    key: [region]
    fields:
      region: text
      amount: decimal(19,2)

destinations:
  report:
    connection: shop
    table: revenue_by_region

dtps:
  orders_in: {from: order_changes, to: orders}
  customers_in: {from: customer_changes, to: customers}
  orders_to_revenue:
    from: orders
    to: revenue
    lookup:
      buyer: {store: customers, on: {id: customer}}
    transform:
      region: buyer.region
  report_out: {from: revenue, to: report}

chains:
  nightly:
    schedule: "30 2 * * *"
    steps:
      - update: report
