chains:
  nightly:
    description: Orders and customers side by side, then the monthly mart
    schedule: "30 2 * * *"
    steps:
      - load: order_files
      - dtp: orders_in
      - activate: orders

      - load: customer_file
        after: []
      - dtp: customers_in
      - activate: customers

      - dtp: orders_to_monthly
        after: [activate_orders, activate_customers]
