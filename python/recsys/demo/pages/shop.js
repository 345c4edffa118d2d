// The generated shop's pages. Every line that names `recsys` is what a real site would write.
const $ = (selector) => document.querySelector(selector);
const query = new URLSearchParams(location.search);
const products = await (await fetch("/products")).json();
const cart = JSON.parse(sessionStorage.cart ?? "[]");
const user = sessionStorage.user;

const euros = (price) => `€${price.toFixed(price % 1 ? 2 : 0)}`;
const post = async (path, body) =>
  (await fetch(path, { method: "POST", body: JSON.stringify(body) })).json();

async function show(placement, items) {
  const element = $(`#${placement}`);
  const page = await recsys.show(element, placement, { items });
  element.parentElement.hidden = !page.items.length;
}

recsys.consent(sessionStorage.agreed);
$("#consent").hidden = Boolean(sessionStorage.agreed);
$("#consent button").onclick = () => {
  sessionStorage.agreed = $("#consent").hidden = true;
  recsys.consent(true);
};

if (user) recsys.login(async (guest) => (await post("/token", { user, guest })).token);
$("#login").hidden = Boolean(user);
Object.assign($("#logout"), { hidden: !user, textContent: `Log out ${user}` });
$("#login").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.user = event.target.user.value;
  location.reload();
};
$("#logout").onclick = () => {
  delete sessionStorage.user;
  location.reload();
};
$("#cart-link").textContent = `Cart (${cart.length})`;

function productPage({ id, title, properties }) {
  $("#product").hidden = false;
  $("#product img").src = properties.image;
  $("#product h1").textContent = title;
  $("#product p").textContent = euros(properties.price);
  $("#product button").onclick = async () => {
    sessionStorage.cart = JSON.stringify([...new Set([...cart, id])]);
    await recsys.track("cart", id);
    location = "/?cart";
  };
  recsys.track("view", id);
  show("similar", [id]);
  show("cart", [id]);
}

function cartPage() {
  $("#order").hidden = false;
  for (const { title, properties } of cart.map((id) => products[id])) {
    const line = $("#order ul").appendChild(document.createElement("li"));
    line.textContent = `${title}, ${euros(properties.price)}`;
  }
  $("#order button").disabled = !cart.length;
  $("#order button").onclick = async (event) => {
    event.target.disabled = true;
    await post("/buy", { user: user ?? (await recsys.guest()) ?? "no-consent", items: cart });
    delete sessionStorage.cart;
    $("#order [role=status]").textContent = "Thank you. The console shows which list earned this.";
  };
  if (cart.length) show("cart", cart);
}

if (products[query.get("item")]) productPage(products[query.get("item")]);
else if (query.has("cart")) cartPage();
else for (const placement of ["home", "best", ...(user ? ["again"] : [])]) show(placement);
