"""Shopping: look up prices in a shared catalogue, and put the cheaper item in the rollout's own basket."""

import vftui as vf

PRICES = {"apple": 40, "pear": 55, "fig": 90, "plum": 30}


class Order(vf.TaskData):
    wanted: dict[str, int]


class Shopping(vf.State):
    basket: dict[str, int] = {}
    lookups: int = 0


class Catalogue(vf.Toolset[vf.SharedToolsetConfig, Shopping]):
    async def setup(self):
        self.prices = dict(PRICES)  # Once a run: the place to load an index or open a database.

    @vf.tool
    def price(self, item: str) -> str:
        """The price of one item."""
        self.state.lookups += 1
        if item not in self.prices:
            raise ValueError(f"the shop sells only {', '.join(self.prices)}")
        return f"{self.prices[item]} cents"


class BasketConfig(vf.ToolsetConfig):
    capacity: int = 5


class Basket(vf.Toolset[BasketConfig, Shopping]):
    @vf.tool
    def add(self, item: str, count: int = 1) -> dict[str, int]:
        """Put items in the basket. Returns all that it holds."""
        basket = self.state.basket
        if sum(basket.values()) + count > self.config.capacity:
            raise ValueError(f"the basket holds at most {self.config.capacity} items")
        basket[item] = basket.get(item, 0) + count
        return basket


class ShoppingConfig(vf.TaskConfig):
    basket: BasketConfig = BasketConfig()


class ShoppingTask(vf.Task[Order, Shopping, ShoppingConfig]):
    tools = (Basket,)

    @vf.reward
    async def right_basket(self, task, trace):
        return trace.state.basket == task.wanted

    @vf.metric
    async def lookups(self, trace):
        return trace.state.lookups


class ShopConfig(vf.TasksetConfig):
    task: ShoppingConfig = ShoppingConfig()


class Shop(vf.Taskset[ShoppingTask, ShopConfig]):
    tools = (Catalogue,)

    def load(self):
        for idx, (count, *items) in enumerate([(2, "apple", "pear"), (7, "fig", "plum"), (3, "pear", "fig")]):
            prompt = f"Put {count} of the cheaper item in the basket: {' or '.join(items)}."
            order = Order(idx=idx, prompt=prompt, wanted={min(items, key=PRICES.get): count})
            yield ShoppingTask(order, self.config.task)
